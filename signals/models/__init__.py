"""The mined models, each a `Model` that is trained walk-forward."""
