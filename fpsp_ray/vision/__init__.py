"""Models that read images: the detector, features and universal saliency."""
