"""A user's unedited slim net, and its port."""
