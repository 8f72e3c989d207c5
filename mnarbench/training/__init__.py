"""The `train` command: fitting learners and comparing them."""
