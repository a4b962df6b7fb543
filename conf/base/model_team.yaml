# The keys of every team that has a model. Cadences count real steps.
warmup: 500             # before the first fit
fit_every: 250          # between fits of the model
test_model_every: 250   # between measurements of its held-out errors; 0: none
random_share: null      # the weight of the warm-up's transitions in a fit; null: like any others
