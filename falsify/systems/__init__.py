"""Systems under test: dynamics, a controller and a cost, joined into a simulator."""
