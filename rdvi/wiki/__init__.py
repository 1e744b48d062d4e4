"""Where pages come from: a store on disk, or a MediaWiki server."""
