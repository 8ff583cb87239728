"""Forwards alarms to chat, e-mail, pagers and webhooks, for `dueline notify`."""
