"""What `web_fetch` is made of. `download` gets a URL under the sandbox's rules for hosts, and `page` makes it text."""
