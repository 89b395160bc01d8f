import { upgradeSuite } from './upgrade.js';

upgradeSuite('sqlite');
