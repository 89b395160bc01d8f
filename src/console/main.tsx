import { render } from 'preact';
import { App } from './app.tsx';
import { titleIfCut } from './parts/text.tsx';
import './styles/base.css';
import './styles/parts.css';
import './styles/tables.css';
import './styles/pages.css';

addEventListener('pointerover', titleIfCut);
render(<App />, document.body);
