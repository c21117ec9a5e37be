"""Runs a user kernel as a built-in operation, by inferring the roles of its parameters, its block and its grid."""
