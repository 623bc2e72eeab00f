"""What several plugins need, written once. Import from its modules."""
