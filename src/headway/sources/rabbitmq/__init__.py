"""The rabbitmq source."""
