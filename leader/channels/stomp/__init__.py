"""The channel over a STOMP broker: ActiveMQ or RabbitMQ."""
