# The multi-robot warehouse: robots bring the shelves that are asked for.
defaults: [gymnasium, _self_]
id: rware-tiny-2ag-v2
