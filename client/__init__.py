"""What applications and actors use to publish, query and administer."""
