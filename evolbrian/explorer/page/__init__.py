"""The explorer's page, in Bokeh."""
