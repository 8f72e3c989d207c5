"""Tables, figures and output formats. This package knows no command."""
