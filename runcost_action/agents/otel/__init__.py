"""OpenTelemetry spans that follow the GenAI conventions."""
