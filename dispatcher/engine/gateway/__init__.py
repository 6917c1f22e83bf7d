"""An OpenAI-compatible endpoint whose every call is reserved, logged and settled like a cell's."""
