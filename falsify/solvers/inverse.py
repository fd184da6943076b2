"""The inverse of a small positive definite matrix, without LAPACK.

JAX's CPU factorisations call OpenBLAS, whose threads spin against XLA's. Inside a solver's loop on a busy
machine that costs tens of times the work itself, unless the whole process is limited to one BLAS thread.
"""

import jax
import jax.numpy as jnp

_LEAST_PIVOT = 1e-12  # of a matrix with a unit diagonal; anything less is rounding


def invert(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The inverse of a symmetric matrix, and whether it is positive definite; if not, the first is no use.

    Gauss-Jordan elimination in its symmetric form, the sweep operator (Goodnight, 1979). With v = M e_k - e_k,
    sweeping column k is M - v v' / M_kk, but for an excess of 2 at (k, k). Sweeping all leaves 2 I - M^-1.
    """
    n = len(matrix)
    scale = jax.lax.rsqrt(jnp.diag(matrix))  # a unit diagonal keeps the subtraction of e_k accurate
    scales = jnp.outer(scale, scale)

    def sweep(carry: tuple) -> tuple:
        swept, row, k = carry
        column = row - (jnp.arange(n) == k)
        swept = swept - jnp.outer(column / row[k], column)
        return swept, swept[k + 1], k + 1

    scaled = matrix * scales
    swept, _, done = jax.lax.while_loop(
        lambda carry: (carry[2] < n) & (carry[1][carry[2]] > _LEAST_PIVOT), sweep, (scaled, scaled[0], 0)
    )
    return (2 * jnp.eye(n) - swept) * scales, jnp.equal(done, n)
