// Upload a folder with the client inside upload-artifact: node upload.cjs v3|v4 NAME FOLDER
const fs = require('node:fs')
const path = require('node:path')

const [version, name, folder] = process.argv.slice(2)
// The v4 client refuses any server but GitHub's and *.localhost. It sends only to ACTIONS_RESULTS_URL.
process.env.GITHUB_SERVER_URL = 'http://forge.localhost'
const library = require(`artifact-${version}`)
const client = version === 'v3' ? library.create() : new library.DefaultArtifactClient()
const root = path.resolve(folder)
const files = fs.readdirSync(root, {recursive: true}).map(file => path.join(root, file))

client.uploadArtifact(name, files.filter(file => fs.statSync(file).isFile()), root)
