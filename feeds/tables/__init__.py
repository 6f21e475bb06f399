"""One reader for prices, outside series and the studies' tables, as people really save them."""
