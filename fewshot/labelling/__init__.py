"""From a few labelled examples of a user's own classes to labels for the rest."""
