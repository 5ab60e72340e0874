"""Signs people in through an OpenID Connect provider, and keeps their sessions."""
