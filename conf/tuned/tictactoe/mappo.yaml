defaults: [/tuned/tictactoe/ippo@_here_]
