"""Figures: a named statistic for each group of scores, or of other figures' rows."""
