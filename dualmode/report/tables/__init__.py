"""The model as tables of formatted cells, which the terminal and the page both draw."""
