"""Few-shot personalized saliency prediction (FPSP), swept with Ray."""
