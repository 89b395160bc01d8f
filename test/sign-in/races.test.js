import { startServer } from './client.js';
import { raceTests } from './races.js';

raceTests(async (changes, options) => Array(2).fill(await startServer(changes, options)));
