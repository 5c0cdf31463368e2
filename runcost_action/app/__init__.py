"""The action and the command line. Only this folder reads the environment or exits."""
