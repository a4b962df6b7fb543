game: my_maze->Maze
stint: 2
max_steps: 300
