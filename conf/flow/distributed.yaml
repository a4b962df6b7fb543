# train_test, with its tuned settings, and with the game copies spread over Ray actors.
defaults: [train_test, _self_]
actors: 2
