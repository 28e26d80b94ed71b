"""Pure rules that turn a window and limits into a verdict."""
