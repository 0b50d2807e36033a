"""Present results as tables, plots, an HTML report and comparisons."""
