name: idm
