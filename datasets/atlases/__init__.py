"""Atlas definitions, and the matching of ROIs between atlases."""
