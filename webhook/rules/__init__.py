"""The rules file: its format, loading, and which pods a rule matches.

Built-in presets, workloads and the shipped rules are the YAML files beside this one.
"""
