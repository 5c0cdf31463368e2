"""One module for each agent: recognise its logs and turn them into sessions."""
