defaults: [mappo, _self_]
hidden: [256, 256]
