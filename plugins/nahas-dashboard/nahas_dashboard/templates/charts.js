{{ plotly | safe }}
