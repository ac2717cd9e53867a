"""Walking, classifying, matching and editing graphs."""
