"""Image transforms: OpenCV for arrays and Pillow for PIL images, as in MindSpore."""
