"""DBSCAN's own work, exactly as scikit-learn does it, but faster and in linear memory."""
