"""From many runs to spending by month, pull request, model and more."""
