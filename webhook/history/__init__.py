"""What jobs did in the past: their records, the readers of each format, and sizes learnt from them.

Times are seconds, CPU is millicores and memory is bytes. Nothing here talks to a cluster.
"""
