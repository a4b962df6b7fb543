# Level-based foraging: two agents must lift each food together.
defaults: [gymnasium, _self_]
id: Foraging-2s-8x8-2p-2f-coop-v3
