"""The types that every part of the monitor shares. Nothing here does input or output."""
