"""AdmissionReview in, AdmissionReview out. Nothing here knows HTTP."""
