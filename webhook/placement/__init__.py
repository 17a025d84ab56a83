"""What happens to a pod: `decide`, and the merges behind it. All of it is pure."""
