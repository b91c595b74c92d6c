"""The executor's observers, apart from those of the proof."""
