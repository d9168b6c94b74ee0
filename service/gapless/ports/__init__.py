"""The protocols in which clients trade. Each decodes requests, renders reports and numbers its own messages."""
