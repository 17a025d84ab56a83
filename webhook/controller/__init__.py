"""The running controller: the guard on bindings, the companion's health, history and sizes."""
