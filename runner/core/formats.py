"""The number that every stored file carries. A change of layout raises it, with a migration."""

FORMAT = 1
