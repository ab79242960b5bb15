"""The page's charts, as data for Plotly."""
